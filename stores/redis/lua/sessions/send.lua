-- Puts a message in a job's inbox.

local job = load('job', args.id)
if not job then return no_job(args.id) end
if call('SISMEMBER', key('sent', job.id), args.nonce) == 1 then return ok() end
if ENDED[job.status] then return {'ended', job.id} end
if call('LLEN', key('inbox', job.id)) >= MAX_UNREAD_MESSAGES then return {'inbox_full', job.id} end

call('RPUSH', key('inbox', job.id), list[1])
call('SADD', key('sent', job.id), args.nonce)
call('PEXPIRE', key('sent', job.id), 60000) -- long enough for a resend
return ok()
