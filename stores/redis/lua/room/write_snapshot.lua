-- ARGV: the job's key, its lease's token, the start of a snapshot's key, and the snapshot. Writes only if there is room.
-- A session with a running job cannot be deleted, so the token also shows that the session is still there.
local job = redis.call('HMGET', ARGV[1], 'token', 'scope')
if job[1] ~= ARGV[2] or not has_room(#ARGV[4]) then return end
redis.call('SET', ARGV[3] .. job[2], ARGV[4], 'EX', SNAPSHOT_SECONDS)
