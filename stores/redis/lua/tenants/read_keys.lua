local digests = call('HVALS', key('tenant-keys', args.tenant))
return ok(#digests > 0 and call('HMGET', key('api-keys'), unpack(digests)) or {})
