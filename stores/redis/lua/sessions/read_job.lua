if archived('job', args.id) then return no_job(args.id) end
return ok(job_fields(args.id), call('EXISTS', key('by-parent', args.id)))
