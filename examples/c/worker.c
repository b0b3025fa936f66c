// A worker with one slot, on the wire contract alone: worker STREAM
// cc worker.c -lnats -o worker
// Its "render" sleeps for the job's "seconds", and fails for good when the job names no scene.
#include <nats/nats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *PRIORITIES[] = {"high", "normal", "low"};
static natsConnection *connection;
static const char *stream;

static void announce(void) {
  char subject[128], body[128];
  snprintf(subject, sizeof subject, "render.workers.%s", stream);
  snprintf(body, sizeof body, "{\"id\":\"c-%d\",\"host\":\"c-example\",\"slots\":1}", getpid());
  natsConnection_PublishString(connection, subject, body);
}

// The subscription ends with the pull, so no job can arrive while the slot is busy.
static natsMsg *pull(const char *priority) {
  char subject[160];
  natsInbox *inbox;
  natsSubscription *answers;
  natsMsg *message = NULL;
  snprintf(subject, sizeof subject, "$JS.API.CONSUMER.MSG.NEXT.%s.%s", stream, priority);
  natsInbox_Create(&inbox);
  if (natsConnection_SubscribeSync(&answers, connection, inbox) == NATS_OK) {
    natsConnection_PublishRequestString(connection, subject, inbox, "{\"batch\":1,\"expires\":50000000}");
    natsSubscription_NextMsg(&message, answers, 2000);
    natsSubscription_Destroy(answers);
  }
  natsInbox_Destroy(inbox);
  if (message && natsMsg_GetReply(message)) return message;
  natsMsg_Destroy(message);
  return NULL;
}

static void answer(natsMsg *job, const char *word) {
  natsConnection_PublishString(connection, natsMsg_GetReply(job), word);
}

static void report_failure(natsMsg *job, const char *detail) {
  // The stream sequence is the fourth token from the end of the reply subject.
  const char *reply = natsMsg_GetReply(job), *at = reply + strlen(reply);
  for (int dots = 0; dots < 4; dots += *at == '.') at--;
  char subject[128], body[256];
  snprintf(subject, sizeof subject, "render.notices.failed.%s", stream);
  snprintf(body, sizeof body, "{\"seq\":%lld,\"detail\":\"%s\",\"host\":\"c-example\"}", atoll(at + 1), detail);
  natsMsg *confirmation = NULL;
  if (natsConnection_RequestString(&confirmation, connection, subject, body, 5000) == NATS_OK) {
    answer(job, "-NAK {\"delay\":600000000000}");
  }
  natsMsg_Destroy(confirmation);
}

static void run(natsMsg *job) {
  const char *id = "", *body = natsMsg_GetData(job), *seconds = strstr(body, "\"seconds\":");
  natsMsgHeader_Get(job, "Render-Job-Id", &id);
  printf("start %s\n", id);
  fflush(stdout);
  if (!strstr(body, "\"scene\"")) {
    report_failure(job, "The job names no scene.");
    return;
  }
  for (int beats = seconds ? 4 * atoi(seconds + strlen("\"seconds\":")) : 0; beats > 0; beats--) {
    nats_Sleep(250);
    answer(job, "+WPI");
    announce();
  }
  answer(job, "+ACK");
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  stream = argv[1];
  const char *url = getenv("NATS_URL");
  if (natsConnection_ConnectTo(&connection, url ? url : NATS_DEFAULT_URL) != NATS_OK) return 3;
  while (!natsConnection_IsClosed(connection)) {
    natsMsg *job = NULL;
    announce();
    for (int rank = 0; rank < 3 && !job; rank++) job = pull(PRIORITIES[rank]);
    if (job) run(job);
    natsMsg_Destroy(job);
  }
  return 3;
}
