if number(call('HGET', key('session', args.name), 'open')) > 0 then return {'busy', args.name} end
return ok(purge(args.name, {}))
