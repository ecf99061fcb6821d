-- Creates a session if need be, and delays its expiry for long enough to store files under its scope.

local revision = archived('session', args.name)
if revision then return {'archived', revision} end

local session, until_millis = key('session', args.name), now + RESERVATION_MILLIS
if call('HSETNX', session, 'scope', args.new_scope) == 1 then
  call('ZADD', key('idle'), until_millis, args.name)
else
  call('ZADD', key('idle'), 'XX', 'GT', until_millis, args.name)
end
return ok(call('HGET', session, 'scope'))
