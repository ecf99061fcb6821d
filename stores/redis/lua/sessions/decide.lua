-- Records a person's decision (`list[1]`) on a pending call, and wakes the job.

local job = load('job', args.id)
if not job then return no_job(args.id) end
local pending, decided, expires = 'pending:' .. args.call, 'decided:' .. args.call, 'expires:' .. args.call
if job[decided] == args.fingerprint then return ok() end
if job[decided] then return {'decided', args.call} end
if ENDED[job.status] then return {'ended', job.id} end
if not job[pending] then return {'no_call', args.call} end
if job[expires] and tonumber(job[expires]) <= now and not args.expired then return {'decided', args.call} end

notify(job, list[1])
update(job, {[pending] = false, [expires] = false, ['asked:' .. args.call] = false, [decided] = args.fingerprint})
if not has_pending_call(job) then unindex_pending(job) end
wake(job)
return ok()
