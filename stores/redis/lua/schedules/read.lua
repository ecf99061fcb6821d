-- Returns the time and, with `name`, that schedule. With `files`, its files too.

if not args.name then return ok(now) end
local fields = call('HGETALL', key('schedule', args.name))
if #fields == 0 then return {'no_schedule', args.name} end
if args.files then return ok(now, {args.name, fields}, call('GET', key('schedule-files', args.name))) end
return ok(now, {args.name, fields})
