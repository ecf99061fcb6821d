-- Deletes a session if it still has the scope that the caller saw. So a resend spares a newer one of the same name.

local revision = archived('session', args.name)
-- `lost` is the revision of a session that the archive lacks, so that its scope may be unknown.
if revision and revision == (args.lost or archived('scope', args.scope)) then
  run_even_if_full()
  purge_archived(args.name, args.scope)
  return ok(purged_scopes)
end

local session = call('HMGET', key('session', args.name), 'scope', 'open')
if session[1] ~= args.scope then return ok({args.scope}) end -- a sweep collects its children's scopes
if number(session[2]) > 0 then return {'busy', args.name} end
purge_session(args.name)
return ok(purged_scopes)
