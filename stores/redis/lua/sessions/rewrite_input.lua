-- Replaces a job's input (`list[1]`) and its spec.

if call('HGET', key('job', args.id), 'token') ~= args.token then return {'lease_lost', args.id} end

call('SET', key('input', args.id), list[1])
call('HSET', key('job', args.id), 'spec', args.spec)
return ok()
