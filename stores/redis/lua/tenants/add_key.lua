local refused = refuse_tenant(args.tenant, args.new_tenant)
if refused then return refused end
local own = key('tenant-keys', args.tenant)
if call('HLEN', own) >= MAX_KEYS and call('HEXISTS', own, args.id) == 0 then return {'keys_full', args.tenant} end
call('HSET', key('api-keys'), args.digest, args.record)
call('HSET', own, args.id, args.digest)
create_tenant(args.tenant, args.new_tenant)
return ok()
