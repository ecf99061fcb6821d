-- After Redis has been restored from an older backup: takes in one session that the archive got since.
--
-- `list` is a batch of its jobs: each one's id, idempotency key, group and place among the group's endings, or ''.
-- With `finish`, the archive's copy replaces the session. `latest` is the live job that the caller saw to be in it.

if number(call('HGET', key('archive'), 'revision')) >= tonumber(args.revision) then return ok('done') end
run_even_if_full()
require_archive_format()
if number(call('GET', key('serial'))) < tonumber(args.serial) then call('SET', key('serial'), args.serial) end
raise_newest(tonumber(args.serial))

local session = load('session', args.name)
local latest = session and call('ZRANGE', key('by-session', args.name), -1, -1)[1]
local is_deleted = call('ZSCORE', key('archive-garbage'), args.scope)
if is_deleted or (session and (session.scope ~= args.scope or latest ~= args.latest)) then
  call('HSET', key('archive'), 'revision', args.revision)
  return ok(is_deleted and 'done' or 'diverged')
end

local function given(value)
  return value ~= '' and value
end

for i = 1, #list, 4 do
  if call('EXISTS', key('job', list[i])) == 0 then
    mark_job(list[i], given(list[i + 1]), given(list[i + 2]), given(list[i + 3]))
  end
end
if not args.finish then return ok('more') end

-- The archive has these jobs' ends, so they must not run again, nor be reported as cancelled.
feed_is_muted = true
local is_busy = session and number(session.open) > 0
for _, id in ipairs(is_busy and call('ZREVRANGE', key('by-session', args.name), 0, -1) or {}) do
  if not ENDED[call('HGET', key('job', id), 'status')] then cancel(load('job', id), 'cancelled') end
end
if args.with_files then mark('files', args.scope) end
drop_session(args.name, args.scope, args.revision, args.with_notes)
call('HSET', key('archive'), 'revision', args.revision)
return ok('done')
