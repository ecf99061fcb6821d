-- Stops a schedule's ticks.

local schedule = load('schedule', args.name)
if not schedule then return {'no_schedule', args.name} end
run_even_if_full()
set_due(schedule, false, args.new_revision)
return ok()
