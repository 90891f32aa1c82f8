UPDATE pgqueue.gate SET counter = counter + 1 WHERE scope = 'rules' AND name = '2'
