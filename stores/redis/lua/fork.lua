-- Copies the start of one session's log into a reserved one.

local source, target = load('session', args.source), load('session', args.target)
if not source then return {'no_session', args.source} end
if not target then return {'no_session', args.target} end
if target.fork_nonce == args.nonce then return ok() end
if target.agent then return {'session_exists', args.target} end

update(target, {
  fork_nonce = args.nonce, agent = source.agent, mode = source.mode,
  knowledge = source.knowledge, notebook = source.notebook, retention = source.retention,
})
for start = 1, tonumber(args.length), 500 do
  for _, entry in ipairs(call('XRANGE', key('log', source.scope), start, args.length, 'COUNT', 500)) do
    call('XADD', key('log', target.scope), entry[1], unpack(entry[2]))
  end
end
call('ZREM', key('idle'), args.target)
start_idling(args.target)
return ok()
