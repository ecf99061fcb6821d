-- One batch of the operator's sessions, or of those of `tenant`, below the serial `below`.
-- Also returns the serial to go on below, if any.
-- It walks `jobs` and `forks` together. A session is listed at its latest job, or at its fork if it has no job.

local limit, rows, cursor = tonumber(args.limit), {}, args.below and tonumber(args.below)
local scan = math.min(1000, 10 * limit)

local function newest(index)
  local from = args.below and '(' .. args.below or '+inf'
  return call('ZREVRANGEBYSCORE', index, from, '-inf', 'WITHSCORES', 'LIMIT', 0, scan)
end

local function session_at_job(id)
  local name = call('HGET', key('job', id), 'session')
  return split_name(name) == args.tenant and call('ZRANGE', key('by-session', name), -1, -1)[1] == id and name
end

local function session_at_fork(name)
  if call('HEXISTS', key('session', name), 'fork_serial') == 1 and call('EXISTS', key('by-session', name)) == 0 then
    return name
  end
  call('ZREM', key('forks', args.tenant), name) -- it has a job by now, or 0.1 has deleted it
  return false
end

local jobs = newest(args.tenant and key('by-tenant', args.tenant) or key('jobs'))
local forks, j, f = newest(key('forks', args.tenant)), 1, 1
for _ = 1, scan do -- no further, or one of the two lists might run out before its index does
  if not jobs[j] and not forks[f] then return ok(rows, false) end
  if #rows == limit or batch_full() then break end
  local name
  if number(jobs[j + 1]) > number(forks[f + 1]) then
    name, cursor, j = session_at_job(jobs[j]), tonumber(jobs[j + 1]), j + 2
  else
    name, cursor, f = session_at_fork(forks[f]), tonumber(forks[f + 1]), f + 2
  end
  add_work(0.1)
  rows[#rows + 1] = name and session_info(name) or nil
end
return ok(rows, cursor)
