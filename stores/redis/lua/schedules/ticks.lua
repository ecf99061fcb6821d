-- Moving a schedule to its next tick. Shared by several scripts. A job is submitted in the script that takes the step,
-- so a tick has one job or none, however many workers race for it or die on the way.

-- Sets a schedule's next tick. `false` pauses it.
local function set_due(schedule, due, revision)
  update(schedule, {due = due, revision = revision})
  if due then call('ZADD', key('schedules-due'), due, schedule.id) else call('ZREM', key('schedules-due'), schedule.id) end
end

-- The schedule of `args`, unless it has moved on, or has been edited, paused or deleted, since the worker read it.
local function schedule_of_tick()
  local record = key('schedule', args.schedule)
  local revision, due, job, error = unpack(call('HMGET', record, 'revision', 'due', 'job', 'error'))
  return revision == args.revision and {key = record, id = args.schedule, due = due, job = job, error = error}
end

-- Takes the step, with the tick's job or else the reason why it has none.
local function pass_tick(schedule, job_id, error)
  call('HINCRBY', schedule.key, job_id and 'jobs' or 'skipped', 1)
  call('HINCRBY', schedule.key, 'missed', args.missed)
  update(schedule, {last = args.tick, job = job_id or nil, error = error or false})
  set_due(schedule, args.following, args.new_revision)
end
