-- The agent and the mode that a job inherits from its session. Shared by several scripts.
--
-- Whether a name is mistyped shows only when the job that gave it, its source, starts or ends. Until then the session
-- and the jobs that inherit the name keep `<field>_source`, that job's id, and `earlier_<field>`, the name before.

local INHERITED = {'agent', 'mode'}

-- Version 0.1's workers add nothing to `served`, so their own lists of agents and modes are searched too.
local function ever_served(field, name)
  if call('SISMEMBER', key('served'), field .. ':' .. name) == 1 then return true end
  for _, worker in ipairs(call('ZDIFF', 2, key('heartbeats'), key('schedulers'))) do
    local names = string.match(call('HGET', key('workers'), worker) or '', '"' .. field .. 's":(%b[])')
    if names and string.find(names, '"' .. name .. '"', 1, true) then return true end
  end
  return false
end

-- The state of the name that a session or a job has inherited: 'untried', 'mistaken', or nil if it stands.
local function trial_of(heir, field)
  local source = heir[field .. '_source']
  if not source then return nil end
  local name, finished, first, last, reason, agent =
    unpack(call('HMGET', key('job', source), field, 'finished', 'first', 'last', 'reason', 'agent'))
  if name ~= heir[field] then return nil end -- 0.1 has changed the name, and left the source
  if not finished then return not first and 'untried' or nil end
  if first ~= last then return nil end -- it has logged more than its end, so it started
  if call('EXISTS', key('served'), key('workers')) == 0 then return 'untried' end -- no worker has told its names
  -- If both names are known and the job still found no agent, the mistake is to have paired them.
  local unknown = reason == 'unknown_agent' and ever_served('agent', agent)
  return (unknown or not ever_served(field, name)) and 'mistaken' or nil
end

-- The name that a session hands on, and whether it is still untried. The name is nil for the default.
local function handed_on(session, field)
  local trial = trial_of(session, field)
  if trial == 'mistaken' then return session['earlier_' .. field], false end
  return session[field], trial == 'untried'
end

-- Adds a new job's agent or mode to the fields to set in the job and in its session. `given` may be nil.
local function inherit(field, given, default, session, job_id, job_fields, session_fields)
  local name, untried = handed_on(session, field)
  local source, earlier = false, false
  if given or not name then
    source = job_id
    if untried and not ever_served(field, name) then earlier = session['earlier_' .. field] else earlier = name end
  elseif untried then
    source, earlier = session[field .. '_source'], session['earlier_' .. field]
    job_fields[field .. '_source'], job_fields['earlier_' .. field] = source, earlier or default
  end
  name = given or name or default
  job_fields[field], session_fields[field] = name, name
  session_fields[field .. '_source'], session_fields['earlier_' .. field] = source, earlier or false
end

-- Called when a job's turn comes in its session: replaces an inherited name that has turned out to be mistaken.
local function correct_inheritance(job)
  for _, field in ipairs(INHERITED) do
    if trial_of(job, field) == 'mistaken' then
      local earlier = job['earlier_' .. field]
      call('ZREM', key('by-' .. field, job[field]), job.id)
      call('ZADD', key('by-' .. field, earlier), job.serial, job.id)
      update(job, {[field] = earlier, [field .. '_source'] = false, ['earlier_' .. field] = false})
    end
  end
end
