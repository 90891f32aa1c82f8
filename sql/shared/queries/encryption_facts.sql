SELECT name FROM pgqueue.encryption
