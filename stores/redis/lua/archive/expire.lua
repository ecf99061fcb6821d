-- Deletes a session whose copy in the archive has passed its retention. Returns 0 if that copy is not the current one.

run_even_if_full()
local revision = archived('scope', args.scope)
if revision == args.revision then
  purge_archived(args.name, args.scope)
elseif revision or call('HGET', key('session', args.name), 'scope') == args.scope then
  return ok(0)
else
  discard(nil, args.scope, now) -- a row that an older backup has brought back
end
return ok(1)
