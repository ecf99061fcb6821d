-- Puts a message in a job's inbox. With an idempotency key, `nonce` is `<hash of the key>:<hash of the text>`, and is
-- kept for as long as the job.

local job = load('job', args.id)
if not job then return no_job(args.id) end
if call('SISMEMBER', key('sent', job.id), args.nonce) == 1 then return ok() end
local sender_key, text = string.match(args.nonce, '^(%x+):(%x+)$')
local earlier = sender_key and job['sent:' .. sender_key]
if earlier then return earlier == text and ok() or {'sent', job.id} end
if job.replay then return {'replay_message', job.id} end
if ENDED[job.status] then return {'ended', job.id} end
if call('LLEN', key('inbox', job.id)) >= MAX_UNREAD_MESSAGES then return {'inbox_full', job.id} end
if sender_key and number(job.sent_keys) >= MAX_MESSAGE_KEYS then return {'sent_keys_full', job.id} end

call('RPUSH', key('inbox', job.id), list[1])
if sender_key then update(job, {['sent:' .. sender_key] = text, sent_keys = number(job.sent_keys) + 1}) end
call('SADD', key('sent', job.id), args.nonce)
call('PEXPIRE', key('sent', job.id), 60000) -- long enough for a resend
return ok()
