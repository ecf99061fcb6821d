-- Ties the namespace to the archive `id`, if it has none or has moved nothing there yet. Returns where things stand.

if args.id and not has_archive then
  run_even_if_full()
  call('HSET', key('archive'), 'id', args.id)
end
local id, revision, sessions = unpack(call('HMGET', key('archive'), 'id', 'revision', 'sessions'))
return ok(id or '', has_archive and 1 or 0, number(revision), number(sessions), now)
