-- Adds a job. `list[1]` is its input, unless that is large and the caller has stored it with an expiry.

if call('EXISTS', key('job', args.id)) == 1 or archived('job', args.id) then return ok(args.id) end -- a resend

-- For a schedule's job, `if_busy` covers the job of the tick before, in whichever session that is.
local schedule = args.schedule and schedule_of_tick()
if args.schedule and not schedule then return {'tick_taken', args.schedule} end
local previous = schedule and schedule.job and load('job', schedule.job)
if previous and not ENDED[previous.status] and args.if_busy == 'reject' then return {'tick_busy', previous.id} end

local tenant = split_name(args.session)
local refused = tenant and refuse_tenant(tenant, args.new_tenant)
if refused then return refused end

local session = load('session', args.session) or {key = key('session', args.session)}
local revision = not session.scope and archived('session', args.session)
if revision then return {'archived', revision} end
local idempotency = args.key_in_session and key('idempotency', session.scope or args.new_scope) or key('idempotency')
local earlier = args.idempotency_key and call('HGET', idempotency, args.idempotency_key)
if earlier then
  if call('HGET', key('job', earlier), 'fingerprint') ~= args.fingerprint then return {'key_reused', earlier} end
  return ok(earlier)
end
if args.idempotency_key and not args.key_in_session and archived('key', args.idempotency_key) then
  return {'archived', 'key'}
end

if session.replay then return {'replay_session', args.session} end
if args.scope and args.scope ~= session.scope then return {'session_replaced', args.session} end
if call('ZCARD', key('by-session', args.session)) >= MAX_JOBS_PER_SESSION then return {'session_full', args.session} end
if args.parent and ENDED[call('HGET', key('job', args.parent), 'status') or 'cancelled'] then
  return {'lease_lost', args.parent}
end
local scope = session.scope or args.new_scope
if args.if_busy == 'reject' and call('LLEN', key('line', scope)) > 0 then return {'busy', args.session} end

-- A change of filter is an event, and an event from anyone but its worker would fence out a job that is running.
local new_filter = args.filter ~= (session.filter or '{}') and args.filter
if new_filter and args.if_busy ~= 'interrupt' and call('EXISTS', key('line', scope)) == 1 then
  return {'filter_busy', args.session}
end

-- A child is the work of a job that was let in, so it is never refused.
if tenant and not args.parent then
  local queued, max_queued = unpack(call('HMGET', key('tenant', tenant), 'queued', 'max_queued'))
  local agent = args.agent or handed_on(session, 'agent') or args.default_agent
  local mode = args.mode or handed_on(session, 'mode') or args.default_mode
  refused = refuse_names(tenant, agent, mode)
  if refused then return refused end
  -- Each claim of the tenant's moves it in all of its rosters, so their number has a limit.
  if not ever_served('agent', agent) and call('SCARD', key('rosters', tenant)) >= MAX_ROSTERS
    and call('SISMEMBER', key('rosters', tenant), lane_name(mode, agent, 0)) == 0 then
    return {'rosters_full', agent}
  end
  if max_queued and number(queued) >= tonumber(max_queued) then return {'queue_full', max_queued} end
end

if list[1] then
  call('SET', key('input', args.id), list[1]) -- the first write, so that a full Redis stores nothing of the job
elseif call('PERSIST', key('input', args.id)) == 0 then
  return {'input_lost', args.id}
end
if tenant then create_tenant(tenant, args.new_tenant) end
local session_fields = {
  scope = scope,
  open = number(session.open) + 1,
  knowledge = args.knowledge or session.knowledge,
  filter = new_filter or session.filter,
  notebook = not args.replay and (args.notebook or session.notebook),
  replay = args.replay,
  retention = args.retention or session.retention or args.default_retention,
}
-- A fork's first job has the notebook of the job that it is forked from, even if that had none and the session has one.
if args.is_fork and not args.notebook and session.fork_nonce and call('EXISTS', key('by-session', args.session)) == 0
  and call('EXISTS', key('job', args.origin)) == 1 then
  session_fields.notebook = call('HGET', key('job', args.origin), 'notebook')
end
local new_fields = {
  serial = call('INCR', key('serial')), created = now, session = args.session, scope = scope, spec = args.spec,
  knowledge = session_fields.knowledge, filter = session_fields.filter, notebook = session_fields.notebook,
  priority = args.priority, rank = args.rank, group = args.group, parent = args.parent, notice = args.notice,
  tenant = tenant, origin = args.origin, replay = args.replay,
}
for _, field in ipairs(INHERITED) do
  inherit(field, args[field], args['default_' .. field], session, args.id, new_fields, session_fields)
  -- The name that would replace a mistaken one may not be allowed.
  if tenant and call('HEXISTS', key('tenant', tenant), field .. 's') == 1 then new_fields[field .. '_source'] = nil end
end
update(session, session_fields)
call('ZREM', key('idle'), args.session)

if schedule then pass_tick(schedule, args.id) end
-- The step after this one cancels the jobs in this session's line. A delayed job has not joined it.
if previous and args.if_busy == 'interrupt' and (previous.session ~= args.session or previous.reason == 'delayed') then
  cancel(previous, 'interrupted')
end

local still_interrupting = false
if args.if_busy == 'interrupt' and call('EXISTS', key('line', scope)) == 1 then
  call('RENAME', key('line', scope), key('interrupted', args.id)) -- out of the line, none of them can start
  still_interrupting = not cancel_interrupted(args.id)
end

local job = {key = key('job', args.id), id = args.id}
update(job, new_fields)
if new_filter then -- 0.1 runs no job past this event, whichever client submits it
  update(session, {filter_at = log_length(job) + 1})
  append_event(job, session.filter_at, 'knowledge_filtered/1 {"where":' .. new_filter .. '}')
end
if args.replay then append_event(job, log_length(job) + 1, 'replay_opened/1 {}') end -- nor past this one
if args.idempotency_key then
  call('HSET', idempotency, args.idempotency_key, job.id)
  update(job, {fingerprint = args.fingerprint, idempotency_key = not args.key_in_session and args.idempotency_key})
end

call('ZADD', key('jobs'), job.serial, job.id)
for _, index in ipairs({'agent', 'mode', 'session', 'tenant', 'origin', job.parent and 'parent' or 'group'}) do
  if job[index] then call('ZADD', key('by-' .. index, job[index]), job.serial, job.id) end
end
if counts_in_group(job) then
  call('HSETNX', key('group', job.group), 'retention', args.default_retention)
  call('PERSIST', key('group', job.group))
end

if args.delay then
  call('ZADD', key('timers'), now + args.delay, job.id)
  set_status(job, 'queued', 'delayed')
elseif still_interrupting then -- it waits at the head of the line, so that it reads all their unread messages
  call('RPUSH', key('line', scope), job.id)
  set_status(job, 'queued', 'session_busy')
else
  join_session(job)
end
return ok(job.id)
