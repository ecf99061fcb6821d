run_even_if_full()
call('SET', format_key, args.format, 'NX')
return ok()
