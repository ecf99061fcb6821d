-- Deletes a session whose copy in the archive has passed its retention. Returns 0 if that copy is not the current one.

run_even_if_full()
local revision = archived('scope', args.scope)
local is_named = revision and archived('session', args.name) == revision
if is_named and revision == args.revision then
  purge_archived(args.name, args.scope)
elseif is_named or call('HGET', key('session', args.name), 'scope') == args.scope then
  return ok(0)
else -- a backup has brought back the row of a deleted session, whose name another may have by now
  call('HDEL', marker('scope', args.scope))
  discard(nil, args.scope, now)
end
return ok(1)
