-- Makes or replaces a schedule. `list` is its definition and its files. One that is paused stays so.
-- Returns 1 if it was saved, or 0 if `revision` is given and is no longer the schedule's. If a worker has taken the tick
-- `first` since the caller read the clock, it returns 0 and the latest tick, for the caller to find the one after that.

local tenant = split_name(args.name)
local refused = tenant and (refuse_tenant(tenant, args.new_tenant) or refuse_names(tenant, args.agent, args.mode))
if refused then return refused end

local schedule = load('schedule', args.name)
if args.revision and not (schedule and schedule.revision == args.revision) then return ok(0) end
if not schedule then
  if call('ZCARD', key('schedules')) >= tonumber(args.most) then return {'schedules_full', args.most} end
  local own = tenant and call('ZLEXCOUNT', key('schedules'), '(' .. qualify(tenant, ''), '(' .. tenant .. '\32')
  if own and own >= tonumber(args.most_of_tenant) then return {'schedules_full', args.most_of_tenant} end
end

local next_tick = args.first
if schedule and (not schedule.due or schedule.timing == args.timing or tonumber(schedule.due) <= now) then
  next_tick = schedule.due or false -- a tick that is due already keeps its job
elseif schedule and number(schedule.last) >= tonumber(next_tick) then
  return ok(0, tonumber(schedule.last))
end

call('SET', key('schedule-files', args.name), list[2])
if tenant then create_tenant(tenant, args.new_tenant) end
if not schedule then
  schedule = {key = key('schedule', args.name), id = args.name}
  update(schedule, {created = now})
  call('ZADD', key('schedules'), 0, args.name)
end
update(schedule, {definition = list[1], timing = args.timing})
set_due(schedule, next_tick, args.new_revision)
return ok(1)
