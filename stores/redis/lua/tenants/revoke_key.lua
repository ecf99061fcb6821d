local digest = call('HGET', key('tenant-keys', args.tenant), args.id)
if not digest then return ok(0) end
call('HDEL', key('api-keys'), digest)
call('HDEL', key('tenant-keys', args.tenant), args.id)
signal('keys:' .. args.tenant)
return ok(1)
