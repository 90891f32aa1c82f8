DELETE FROM pgqueue.kind_mark WHERE kind @in(:kinds) AND at > pgqueue.now()
