-- Adds a batch of progress reports (`list[1]`). An entry's id is the log position that it follows, and its index.

local progress = key('progress', args.id)
if call('HGET', key('job', args.id), 'token') ~= args.token then return ok() end
if #call('XRANGE', progress, args.entry, '+', 'COUNT', 1) > 0 then return ok() end -- a resend

call('XADD', progress, 'MAXLEN', KEPT_PROGRESS_BATCHES, args.entry, 'reports', list[1])
call('PEXPIRE', progress, 86400000) -- in case 0.1's scripts end the job
signal('draft:' .. args.id)
return ok()
