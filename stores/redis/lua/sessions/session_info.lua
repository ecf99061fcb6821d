-- A session as a listing shows it, and its place in that listing. Shared by several scripts.

-- Gives a fork the serial that places it until it has a job.
local function index_fork(name, millis)
  local serial = call('INCR', key('serial'))
  call('HSET', key('session', name), 'fork_serial', serial, 'forked', millis)
  call('ZADD', key('forks', (split_name(name))), serial, name)
end

-- Indexes the session if it is a fork without jobs that 0.1 made.
local function index_if_old_fork(name)
  local nonce, serial, retention = unpack(call('HMGET', key('session', name), 'fork_nonce', 'fork_serial', 'retention'))
  if not nonce or serial or call('EXISTS', key('by-session', name)) == 1 then return end
  local expiry = call('ZSCORE', key('idle'), name) -- one retention after the fork
  index_fork(name, expiry and math.min(now, expiry - number(retention)) or now)
end

-- Names and values, all of them text, for `parse_session_info`. Nil if the session is unknown or only reserved.
-- A fork that 0.1 made needs `index_if_old_fork` first.
local function session_info(name)
  local scope, open, agent, mode, nonce, serial, forked, imported = unpack(call('HMGET', key('session', name),
    'scope', 'open', 'agent', 'mode', 'fork_nonce', 'fork_serial', 'forked', 'imported'))
  local jobs = key('by-session', name)
  local latest = call('ZRANGE', jobs, -1, -1)[1]
  if not scope or not (latest or serial) then return nil end

  local info = {
    name = name, serial = serial, open = open, agent = agent, mode = mode, forked = nonce and not imported and '1',
    job = latest, created = forked, used = forked,
    jobs = string.format('%d', call('ZCARD', jobs)), events = string.format('%d', call('XLEN', key('log', scope))),
  }
  if latest then
    info.serial, info.used, info.agent, info.mode, info.status, info.spec =
      unpack(call('HMGET', key('job', latest), 'serial', 'created', 'agent', 'mode', 'status', 'spec'))
    local first = call('HMGET', key('job', call('ZRANGE', jobs, 0, 0)[1]), 'created', 'parent')
    info.created, info.parent = forked or first[1], first[2]
  end
  add_work(0.5, #(info.spec or ''))

  local fields = {}
  for field, value in pairs(info) do
    if value then fields[#fields + 1], fields[#fields + 2] = field, value end
  end
  return fields
end
