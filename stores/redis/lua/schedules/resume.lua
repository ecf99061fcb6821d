-- Lets a paused schedule tick again, from `first`. Returns 0 if that was worked out for other times than it now has.

local schedule = load('schedule', args.name)
if not schedule then return {'no_schedule', args.name} end
if schedule.due then return ok(1) end
if schedule.timing ~= args.timing or number(schedule.last) >= tonumber(args.first) then return ok(0) end
set_due(schedule, args.first, args.new_revision)
return ok(1)
