// Serves Google's Pub/Sub test double on a free loopback port and prints its address.
// It adds two things pstest lacks: the documented publish limits, and pulls that wake on a publish.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/pstest"
	"github.com/golang/protobuf/proto"
	pb "google.golang.org/genproto/googleapis/pubsub/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const longestPull = 40 * time.Millisecond

type broker struct {
	*pstest.GServer
	lock      sync.Mutex
	published chan struct{}
}

func refusal(request *pb.PublishRequest) string {
	if proto.Size(request) > 10_000_000 || len(request.Messages) > 1000 {
		return "a request holds at most 10 MB and 1,000 messages"
	}
	for _, message := range request.Messages {
		if len(message.Data) == 0 && len(message.Attributes) == 0 {
			return "a message needs data or an attribute"
		}
		if len(message.OrderingKey) > 1024 || message.OrderingKey != request.Messages[0].OrderingKey {
			return "a request has one ordering key, of at most 1,024 bytes"
		}
		for key, value := range message.Attributes {
			if len(message.Attributes) > 100 || len(key) > 256 || len(value) > 1024 || strings.HasPrefix(key, "goog") {
				return "attribute " + key + " is reserved or over a limit"
			}
		}
	}
	return ""
}

func (b *broker) Publish(ctx context.Context, request *pb.PublishRequest) (*pb.PublishResponse, error) {
	if reason := refusal(request); reason != "" {
		return nil, status.Error(codes.InvalidArgument, reason)
	}
	reply, err := b.GServer.Publish(ctx, request)
	b.lock.Lock()
	defer b.lock.Unlock()
	close(b.published)
	b.published = make(chan struct{})
	return reply, err
}

// pstest sleeps half a second on an empty pull, which would dominate every benchmark.
func (b *broker) Pull(ctx context.Context, request *pb.PullRequest) (*pb.PullResponse, error) {
	request.ReturnImmediately = true
	timeUp := time.After(longestPull)
	for {
		b.lock.Lock()
		published := b.published
		b.lock.Unlock()
		reply, err := b.GServer.Pull(ctx, request)
		if err != nil || len(reply.ReceivedMessages) > 0 {
			return reply, err
		}
		select {
		case <-published:
		case <-timeUp:
			return reply, nil
		}
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	service := &broker{GServer: &pstest.NewServer().GServer, published: make(chan struct{})}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(64 << 20))
	pb.RegisterPublisherServer(server, service)
	pb.RegisterSubscriberServer(server, service)
	go server.Serve(listener)
	fmt.Println(listener.Addr())
	// Stdin closes when the parent dies, so a killed test run leaves no server behind.
	io.Copy(io.Discard, os.Stdin)
}
