local session = load('session', args.name)
local revision = not session and archived('session', args.name)
if not session then return revision and {'archived', revision} or ok() end
local agent, mode = handed_on(session, 'agent'), handed_on(session, 'mode')
return ok(session.scope, call('XLEN', key('log', session.scope)), session.notebook or false, agent or false, mode or false)
