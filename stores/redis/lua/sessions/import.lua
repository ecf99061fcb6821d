-- Appends a batch of events to a reservation's log. `list` has each one's position, time, job and stored form.
-- The last call has `length` instead, and gives the reservation its real name.
--
-- Nobody else knows the reservation's name. If its client dies, it expires with its log, files and notes.

local taken = call('HGET', key('session', args.name), 'scope')
if taken == args.scope then return ok() end -- a resend
if taken or archived('session', args.name) then return {'name_in_use', args.name} end
local session, log = load('session', args.reservation), key('log', args.scope)
if not session or session.scope ~= args.scope then return {'import_lost', args.name} end

local length = call('XLEN', log)
if not args.length then
  for i = 1, #list, 4 do
    local position, time, job, event = unpack(list, i, i + 3)
    if tonumber(position) == length + 1 then
      call('XADD', log, position .. '-' .. time, 'j', job, 'e', event)
      mark_if_large(args.scope, position, event)
      length = length + 1
    end
  end
  return ok()
end
if length ~= tonumber(args.length) then return {'import_lost', args.name} end

-- With `fork_nonce`, the archive, the listing and 0.1 treat it as a session, and not a reservation.
local fields = {fork_nonce = args.scope, imported = 1}
for _, name in ipairs({'agent', 'mode', 'knowledge', 'notebook', 'retention', 'filter', 'filter_at', 'imported_at'}) do
  fields[name] = args[name]
end
update(session, fields)
call('RENAME', session.key, key('session', args.name))
call('ZREM', key('idle'), args.reservation)
index_fork(args.name, now)
schedule_expiry(args.name)
return ok()
