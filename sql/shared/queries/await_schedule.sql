SELECT name, timing, spec, args, jitter FROM pgqueue.schedule WHERE name = :name @for(UPDATE)
