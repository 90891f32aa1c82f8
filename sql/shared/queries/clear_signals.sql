DELETE FROM pgqueue.signal
