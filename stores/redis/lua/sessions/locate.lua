-- Tells an empty read from one of something that is in the archive. Returns the length of the log, if `kind` is 'scope'.

local revision = archived(args.kind, args.name)
if revision then return {'archived', revision} end
return ok(args.kind == 'scope' and call('XLEN', key('log', args.name)) or 0)
