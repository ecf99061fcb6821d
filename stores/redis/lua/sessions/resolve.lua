-- Records a callback's result (`list[1]`), and wakes the job. The call's tool may not have returned yet.

local job = load('job', args.id)
if not job then return no_job(args.id) end
local resolved = 'resolved:' .. args.call
if job[resolved] == args.fingerprint then return ok() end
if job[resolved] then return {'resolved', args.call} end
if ENDED[job.status] then return {'ended', job.id} end
if args.repeat_only then return {'no_callback', args.call} end

notify(job, list[1])
update(job, {[resolved] = args.fingerprint})
wake(job)
return ok()
