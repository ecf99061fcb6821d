-- Deletes a schedule, if there is one. Its jobs stay.

run_even_if_full()
call('UNLINK', key('schedule', args.name), key('schedule-files', args.name))
call('ZREM', key('schedules'), args.name)
call('ZREM', key('schedules-due'), args.name)
return ok()
