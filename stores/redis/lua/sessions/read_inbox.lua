if archived('job', args.id) then return no_job(args.id) end
return ok(inbox_page(args.id, tonumber(args.start)))
