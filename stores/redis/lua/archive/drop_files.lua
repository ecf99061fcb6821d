-- Frees the blobs in `list`, which the archive has. A read that misses in Redis then looks there.

if format ~= '2' and worker_of_0_1_is_live() then return ok() end
run_even_if_full()
if call('HGET', key('session', args.name), 'scope') ~= args.scope then return ok() end
require_archive_format()
mark('files', args.scope)
local blobs = key('blobs', args.scope)
for _, name in ipairs(list) do
  for piece = 0, number(call('HGET', blobs, name)) - 1 do call('HDEL', blobs, name .. ':' .. piece) end
  call('HDEL', blobs, name)
end
return ok()
