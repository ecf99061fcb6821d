local revision = archived('session', args.name)
if revision then return {'archived', revision} end
return ok(call('HGET', key('session', args.name), 'knowledge'))
