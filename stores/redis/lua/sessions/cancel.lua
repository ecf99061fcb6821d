-- Ends a job at once, whatever its worker is doing.

local job = load('job', args.id)
if not job then return no_job(args.id) end
if job.cancel_nonce == args.nonce then return ok(1) end -- a resend
if ENDED[job.status] then return ok(0) end

run_even_if_full()
update(job, {cancel_nonce = args.nonce})
cancel(job, 'cancelled')
return ok(1)
