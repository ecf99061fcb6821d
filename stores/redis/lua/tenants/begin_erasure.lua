-- Stops a tenant's writes and claims, revokes its keys, and takes or renews the lease on its erasure.
-- Each `count:<what>` argument goes into the report, unless an earlier eraser has counted that.

run_even_if_full()
local record, keys = key('tenant', args.tenant), key('tenant-keys', args.tenant)
-- Another eraser has finished, and the name may be a new tenant's by now.
if args.began and call('HGET', record, 'erasing') ~= args.began then return ok(false) end
call('HSETNX', record, 'erasing', string.format('%d', now))
call('ZADD', key('erasing'), now + args.lease, args.tenant)
for _, digest in ipairs(call('HVALS', keys)) do
  call('HINCRBY', record, 'erased:keys', call('HDEL', key('api-keys'), digest))
end
if call('UNLINK', keys) == 1 then signal('keys:' .. args.tenant) end
for name, count in pairs(args) do
  local what = string.match(name, '^count:(.*)')
  if what then call('HSETNX', record, 'erased:' .. what, count) end
end
return ok(call('HGET', record, 'erasing'), now)
