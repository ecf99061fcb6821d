-- Tells an empty read from one of something that is in the archive.
-- Returns the length of a scope's log, or 1 if a job has its input.

local revision = archived(args.kind, args.name)
if revision then return {'archived', revision} end
return ok(args.kind == 'scope' and call('XLEN', key('log', args.name)) or call('EXISTS', key('input', args.name)))
