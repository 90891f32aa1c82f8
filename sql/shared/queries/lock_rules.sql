SELECT 1 FROM pgqueue.gate WHERE scope = 'rules' AND name = '2' @for(UPDATE SKIP LOCKED)
