// Submits one job and waits for the broker's confirmation: submit JSON [MESSAGE_ID]
// cc submit.c -lnats -o submit
#include <nats/nats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  const char *url = getenv("NATS_URL");
  natsConnection *connection = NULL;
  jsCtx *js = NULL;
  jsPubAck *ack = NULL;
  jsPubOptions options;
  jsPubOptions_Init(&options);
  // With a message id, sending again after a time-out stores the job once.
  options.MsgId = argc > 2 ? argv[2] : NULL;

  natsStatus status = natsConnection_ConnectTo(&connection, url ? url : NATS_DEFAULT_URL);
  if (status == NATS_OK) status = natsConnection_JetStream(&js, connection, NULL);
  if (status == NATS_OK) status = js_Publish(&ack, js, "render.incoming", argv[1], strlen(argv[1]), &options, NULL);
  if (status != NATS_OK) {
    fprintf(stderr, "not accepted: %s\n", natsStatus_GetText(status));
    return 1;
  }
  puts(ack->Duplicate ? "duplicate" : "accepted");
  return 0;
}
