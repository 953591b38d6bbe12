#include "tuner/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace opcost {

Channel::~Channel() { close(socket_); }

void Channel::send(const Message& message) {
  const std::string line = to_line(message);
  const std::scoped_lock lock(sending_);
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::optional<Message> Channel::receive(std::chrono::milliseconds patience) {
  std::vector<char> chunk(1 << 16);
  size_t end = received_.find('\n');
  while (end == std::string::npos) {
    pollfd readable{socket_, POLLIN, 0};
    if (poll(&readable, 1, static_cast<int>(patience.count())) <= 0) return std::nullopt;
    const ssize_t count = read(socket_, chunk.data(), chunk.size());
    if (count <= 0) {
      closed_ = true;
      return std::nullopt;
    }
    received_.append(chunk.data(), count);
    end = received_.find('\n', received_.size() - count);
  }
  Message message = parse_message(received_.substr(0, end));
  received_.erase(0, end + 1);
  return message;
}

}  // namespace opcost
