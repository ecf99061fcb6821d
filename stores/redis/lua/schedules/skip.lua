-- Records that a tick's job was refused.

local schedule = schedule_of_tick()
if schedule then pass_tick(schedule, false, args.error) end
return ok()
