return ok(job_fields(args.id), call('EXISTS', key('by-parent', args.id)))
