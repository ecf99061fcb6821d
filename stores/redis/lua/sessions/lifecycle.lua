-- A job's state transitions, shared by several scripts. A new job goes through these stages in order:
--
--   waits for                    in the key           entered by       left by
--   its delay                    timers               submit.lua       sweep.lua
--   its session's earlier jobs   line:<scope>         join_session     leave_session of the job before it
--   room in its group            held:<group>         join_group       admit_held_jobs
--   a slot of its tenant's       tenant-held:<tenant> make_ready       admit_tenant_jobs
--   a worker                     ready:<mode>:<rank>  make_ready       grant_lease
--
-- A job that pauses or loses its worker keeps its place in its session and group, and goes straight to `make_ready`.

local ENDED = {succeeded = true, failed = true, cancelled = true}
local feed_is_muted = false

local function set_status(job, status, reason)
  if job.status ~= status then
    if job.status then call('ZREM', key('by-status', job.status), job.id) end
    call('ZADD', key('by-status', status), job.serial, job.id)
    if job.tenant then count_status(job, status) end
    if not feed_is_muted then add_change(job, status, reason) end
  end
  update(job, {status = status, reason = reason or false})
  signal('job:' .. job.id)
end

local function queue_name(job)
  return job.mode .. ':' .. job.rank
end

-- Added to the score of a replay or a filtered job, or 0.1's sweeps would resend it to its own workers.
local FILTERED_OFFSET = 1e15

-- The score is the time after which a sweep may resend the job's message.
local function resend_after(job, delay)
  call('ZADD', key('ready', queue_name(job)), now + delay + ((job.filter or job.replay) and FILTERED_OFFSET or 0), job.id)
end

-- Adds the job to those that the caller must publish.
local function enqueue(job, resend_delay, agent)
  resend_after(job, resend_delay)
  to_publish[#to_publish + 1] = {job.id, job.mode, tonumber(job.rank), now, agent or false}
end

local function dequeue(job)
  call('ZREM', key('ready', queue_name(job)), job.id)
  leave_lane(job)
end

local function hold_for_tenant(job)
  local under_way = (job.started or job.parent) and 0 or 1 -- by priority, then as in a lane
  call('ZADD', key('tenant-held', job.tenant), (2 * PRIORITIES[job.priority] + under_way) * 1e15 + job.serial, job.id)
  set_status(job, 'queued', 'tenant_full')
end

-- A job that has events goes to rank 0, which is served first. `hints` counts the resends of its message.
local function offer_to_workers(job, reason)
  if job.tenant then take_slot(job) end
  call('SADD', key('modes'), job.mode)
  update(job, {ready = now, hints = false, rank = job.first and 0 or job.rank})
  set_status(job, 'queued', reason)
  -- Version 0.1 reads no agent's messages.
  local by_lane = job.filter or job.replay or job.tenant or all_workers_use_lanes()
  if by_lane then join_lane(job) end
  enqueue(job, REPUBLISH_FIRST, by_lane and job.agent)
end

local function make_ready(job, reason)
  call('ZREM', key('timers'), job.id)
  if job.tenant and (call('EXISTS', key('tenant-held', job.tenant)) == 1 or not has_slot(job.tenant, 'admitted')) then
    return hold_for_tenant(job)
  end
  offer_to_workers(job, reason)
end

local function admit_tenant_jobs(tenant)
  while call('EXISTS', key('tenant-held', tenant)) == 1 and has_slot(tenant, 'admitted') do
    if batch_full() then return defer('tenant', tenant) end
    offer_to_workers(load('job', call('ZPOPMIN', key('tenant-held', tenant))[1]))
  end
end

-- Last in a script, so that a job which gives up its slot and is ready at once competes with those that were held.
function before_reply()
  for tenant in pairs(freed_slots) do admit_tenant_jobs(tenant) end
end

-- Holds back a batch of a lane's ready jobs, for a tenant that is running all that it may.
local function hold_surplus(tenant, lane)
  for _, id in ipairs(call('ZRANGE', lane_key(lane, tenant), 0, BATCH_UNITS - 1)) do
    local job = load('job', id)
    dequeue(job)
    free_slot(job)
    update(job, {ready = false})
    hold_for_tenant(job)
  end
end

local function wake(job)
  if job.status == 'waiting' then make_ready(job) end
end

local function counts_in_group(job)
  return job.group and not job.parent -- a child runs in its parent's slot
end

local function has_room(group)
  local caps = call('HMGET', key('group', group), 'running', 'max_running')
  return not caps[2] or number(caps[1]) < tonumber(caps[2])
end

local function admit_to_group(job)
  call('HINCRBY', key('group', job.group), 'running', 1)
  update(job, {admitted = 1})
  make_ready(job)
end

-- A group has both room and held jobs while those are admitted in batches. A newcomer then waits its turn.
local function join_group(job)
  correct_inheritance(job)
  if not counts_in_group(job) then return make_ready(job) end
  if has_room(job.group) and call('EXISTS', key('held', job.group)) == 0 then return admit_to_group(job) end
  call('ZADD', key('held', job.group), job.rank * 1e15 + job.serial, job.id) -- by priority, then by age
  set_status(job, 'queued', 'group_full')
end

local function admit_held_jobs(group)
  while call('EXISTS', key('held', group)) == 1 and has_room(group) do
    if batch_full() then return defer('admit', group) end
    admit_to_group(load('job', call('ZPOPMIN', key('held', group))[1]))
  end
end

local function leave_group(job)
  call('ZREM', key('held', job.group), job.id)
  call('ZADD', key('ended', job.group), call('INCR', key('serial')), job.id)
  if job.admitted then call('HINCRBY', key('group', job.group), 'running', -1) end
  admit_held_jobs(job.group)
  signal('group:' .. job.group)
end

local function join_session(job)
  if call('RPUSH', key('line', job.scope), job.id) == 1 then return join_group(job) end
  set_status(job, 'queued', 'session_busy')
end

local function leave_session(job)
  local line = key('line', job.scope)
  local was_first = call('LINDEX', line, 0) == job.id
  call('LREM', line, 1, job.id)
  local next_id = was_first and call('LINDEX', line, 0)
  if next_id then join_group(load('job', next_id)) end
  call('HINCRBY', key('session', job.session), 'open', -1)
end

local function log_length(job)
  return call('XLEN', key('log', job.scope))
end

-- Readers end a page at each large event, so that no one command returns many.
local function mark_if_large(scope, position, event)
  if #event > LARGE_EVENT_BYTES then call('ZADD', key('large', scope), position, position) end
end

-- An entry's id is its position and its time.
local function append_event(job, position, event)
  call('XADD', key('log', job.scope), string.format('%d-%d', position, now), 'j', job.id, 'e', event)
  mark_if_large(job.scope, position, event)
end

-- Starts the session's retention period and its wait for the archive, unless it has an unfinished job.
local function schedule_expiry(name)
  local session = call('HMGET', key('session', name), 'open', 'retention')
  if number(session[1]) > 0 then return end
  if number(session[2]) > 0 then call('ZADD', key('idle'), now + session[2], name) end
  if call('EXISTS', key('archive')) == 1 then call('ZADD', key('archivable'), now, name) end
end

local function release_lease(job)
  release_call(job)
  call('ZREM', key('leases'), job.id)
  call('UNLINK', key('draft', job.id))
  call('PEXPIRE', key('progress', job.id), 60000) -- for followers that are behind
  update(job, {token = false, worker = false})
  free_slot(job)
end

-- A call that is cut off reports no usage. If it then cost nothing, a tenant could read each reply's stream and cancel.
local function charge_cut_off_call(job)
  local was_sent = not job.turn or tonumber(string.match(job.turn, '^%d+')) <= now_micros
  if job.stake and was_sent then add_spending(job.tenant, 0, job.stake) end
end

local cancel -- declared here because `finish` and `cancel` call each other

-- Counts a job's unfinished descendants as one unfinished job in its session and its ancestors', so none is deleted.
local function keep_sessions_open(id, change)
  while id do
    local session, parent = unpack(call('HMGET', key('job', id), 'session', 'parent'))
    if not session then return end
    call('HINCRBY', key('session', session), 'open', change)
    schedule_expiry(session)
    id = parent
  end
end

local function cancel_children(id, from_serial)
  local children = call('ZRANGEBYSCORE', key('by-parent', id), from_serial, '+inf', 'LIMIT', 0, BATCH_UNITS + 1)
  for _, child_id in ipairs(children) do
    if batch_full() then
      local serial = call('HGET', key('job', child_id), 'serial')
      return defer('children', serial .. ':' .. id) and keep_sessions_open(id, 1)
    end
    local child = load('job', child_id)
    cancel(child, 'parent_ended')
    schedule_expiry(child.session)
  end
end

local function finish(job, status, reason, error)
  release_lease(job)
  call('ZREM', key('timers'), job.id)
  if job.ready then dequeue(job) end
  leave_inbox(job)
  local fields = {finished = now, error = error or false, ready = false, last = job.first and log_length(job)}
  for name in pairs(job) do
    if string.find(name, '^pending:') or string.find(name, '^asked:') then fields[name] = false end
  end
  if has_pending_call(job) then unindex_pending(job) end
  update(job, fields)
  set_status(job, status, reason)
  if job.tenant then call('ZREM', key('tenant-held', job.tenant), job.id) end
  call('HINCRBY', key('counts'), 'jobs:' .. status, 1)
  signal('end:' .. job.id)

  cancel_children(job.id, 0)
  if counts_in_group(job) then leave_group(job) end
  leave_session(job)

  -- A child's session is kept for as long as its parent may still read the result.
  if job.parent and not ENDED[call('HGET', key('job', job.parent), 'status') or 'cancelled'] then
    local parent = load('job', job.parent)
    notify(parent, job.notice)
    wake(parent)
  else
    schedule_expiry(job.session)
  end
end

function cancel(job, reason)
  if ENDED[job.status] then return end
  if job.worker then signal('worker:' .. job.worker) end
  charge_cut_off_call(job)
  if job.first then
    append_event(job, log_length(job) + 1, 'job_ended/1 {"status":"cancelled","reason":"' .. reason .. '"}')
  end
  finish(job, 'cancelled', reason)
end

-- Cancels the jobs that the job `id` has interrupted. Returns false if it left some for later.
local function cancel_interrupted(id)
  while call('EXISTS', key('interrupted', id)) == 1 do
    if batch_full() then
      defer('interrupt', id)
      return false
    end
    local job = load('job', call('LPOP', key('interrupted', id)))
    if job then cancel(job, 'interrupted') end
  end
  return true
end
