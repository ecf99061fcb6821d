-- The highest serial that a listing with these filters could find in the archive, or 0 if it can find nothing there.

local sessions, newest = unpack(call('HMGET', key('archive'), 'sessions', 'newest'))
local parent = args.parent and (archived('job', args.parent) or ENDED[call('HGET', key('job', args.parent), 'status') or ''])
local has_none = number(sessions) == 0
  or (args.status and not ENDED[args.status])
  or (args.session and not archived('session', args.session))
  or (args.parent and not parent) -- a child stays in Redis until its parent has ended
  or (args.group and number(call('HGET', key('group', args.group), 'archived')) == 0)
return ok(has_none and 0 or number(newest))
