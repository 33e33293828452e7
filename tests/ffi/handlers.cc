// An extension as a third party would write it: with jaxlib's header, and nothing of redpoll's.
#include <atomic>
#include <cstring>
#include <optional>
#include <sstream>
#include <string>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;
using F32Result = ffi::ResultBuffer<ffi::F32>;
using S64Result = ffi::ResultBuffer<ffi::S64>;
using TextResult = ffi::ResultBuffer<ffi::U8>;

namespace {

std::atomic<int> live_states;

// Its caller knows it only by the name "test.scale", and by this layout.
struct Scale {
  static ffi::TypeId id;
  float factor;
};
ffi::TypeId Scale::id;

template <int kStage> struct Counter {
  static ffi::TypeId id;
  explicit Counter(int64_t start) : value(start) { live_states++; }
  ~Counter() { live_states--; }
  std::atomic<int64_t> value;
};
template <int kStage> ffi::TypeId Counter<kStage>::id;
template <int kStage> using NewCounter = ffi::ErrorOr<std::unique_ptr<Counter<kStage>>>;

ffi::Error WriteText(const std::ostringstream &text, TextResult out) {
  std::strncpy(reinterpret_cast<char *>(out->typed_data()), text.str().c_str(),
               out->element_count());
  return ffi::Error::Success();
}

ffi::Error ScaleByUserData(Scale *scale, F32 x, F32Result y) {
  for (size_t i = 0; i < x.element_count(); i++)
    y->typed_data()[i] = x.typed_data()[i] * scale->factor;
  return ffi::Error::Success();
}

// Writes down each operand's type, dimensions and first bytes.
ffi::Error DescribeOperands(ffi::RemainingArgs args, TextResult out) {
  std::ostringstream text;
  for (size_t i = 0; i < args.size(); i++) {
    ffi::AnyBuffer x = *args.get<ffi::AnyBuffer>(i);
    text << static_cast<int>(x.element_type()) << "[";
    for (int64_t size : x.dimensions()) text << size << ",";
    text << "]";
    size_t bytes = x.element_type() == ffi::DataType::S4 ? x.element_count() / 2 : x.size_bytes();
    for (size_t k = 0; k < bytes && k < 48; k++)
      text << +static_cast<const uint8_t *>(x.untyped_data())[k] << " ";
  }
  return WriteText(text, out);
}

ffi::Error DescribeAttributes(bool flag, int8_t small, uint64_t large, float single, double wide,
                              std::string_view name, ffi::Span<const int32_t> numbers,
                              ffi::Span<const double> same, ffi::Dictionary nested,
                              TextResult out) {
  std::ostringstream text;
  text << flag << " " << +small << " " << large << " " << single << " " << wide << " "
       << name.size() << ":" << name;
  for (int32_t number : numbers) text << " " << number;
  for (double number : same) text << " " << number;
  text << " " << *nested.get<int64_t>("z") << " "
       << *nested.get<ffi::Dictionary>("inner")->get<std::string_view>("leaf");
  return WriteText(text, out);
}

// Numbers the bytes of its result as they lie.
ffi::Error NumberBytes(int64_t count, ffi::Result<ffi::AnyBuffer> out) {
  for (int64_t i = 0; i < count; i++) static_cast<uint8_t *>(out->untyped_data())[i] = 17 * i + 1;
  return ffi::Error::Success();
}

ffi::Error IncrementInPlace(F32 x, F32Result y) {
  if (x.typed_data() != y->typed_data()) return ffi::Error::Internal("not aliased");
  for (size_t i = 0; i < x.element_count(); i++) y->typed_data()[i] += 1;
  return ffi::Error::Success();
}

NewCounter<0> MakeCounter(int64_t start) {
  if (start < 0) return ffi::Unexpected(ffi::Error::InvalidArgument("the start is negative"));
  return std::make_unique<Counter<0>>(start);
}
NewCounter<1> PrepareCounter(Counter<0> *runs) {
  return std::make_unique<Counter<1>>(runs->value++);
}
NewCounter<2> InitializeCounter(Counter<1> *run) {
  return std::make_unique<Counter<2>>(run->value * 100);
}
template <int kStage> ffi::Error Count(Counter<kStage> *counter, S64Result out) {
  *out->typed_data() = counter->value++;
  return ffi::Error::Success();
}

// Squares on the thread pool, and reports a negative element through the future.
ffi::Future SquareLater(ffi::ThreadPool pool, F32 x, F32Result y) {
  ffi::CountDownPromise promise(x.element_count());
  ffi::Future future(promise);
  for (size_t i = 0; i < x.element_count(); i++)
    pool.Schedule([promise, from = x.typed_data() + i, to = y->typed_data() + i]() mutable {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      *to = *from * *from;
      if (*from < 0) promise.CountDown(ffi::Error(ffi::ErrorCode::kOutOfRange, "negative"));
      else promise.CountDown();
    });
  return future;
}

ffi::Error DescribeRun(ffi::RunId run, int32_t device, ffi::ThreadPool pool,
                       ffi::ScratchAllocator scratch, S64Result out) {
  std::optional<void *> memory = scratch.Allocate(100000, 4096);
  if (!memory || reinterpret_cast<uintptr_t>(*memory) % 4096)
    return ffi::Error::Internal("no aligned scratch memory");
  std::memset(*memory, 1, 100000);
  int64_t facts[] = {run.run_id, device, pool.num_threads()};
  std::memcpy(out->typed_data(), facts, sizeof facts);
  return ffi::Error::Success();
}

ffi::Error Fail(ffi::RemainingRets) {
  return ffi::Error(ffi::ErrorCode::kDataLoss, "100% of %s lost");
}

} // namespace

#define HANDLER XLA_FFI_DEFINE_HANDLER_SYMBOL
// clang-format off
HANDLER(scale, ScaleByUserData, ffi::Ffi::Bind().Ctx<ffi::UserData<Scale>>().Arg<F32>().Ret<F32>());
HANDLER(describe_operands, DescribeOperands,
        ffi::Ffi::Bind().RemainingArgs().Ret<ffi::Buffer<ffi::U8>>());
HANDLER(describe_attributes, DescribeAttributes,
        ffi::Ffi::Bind().Attr<bool>("flag").Attr<int8_t>("small").Attr<uint64_t>("large")
            .Attr<float>("single").Attr<double>("double").Attr<std::string_view>("name")
            .Attr<ffi::Span<const int32_t>>("numbers").Attr<ffi::Span<const double>>("same")
            .Attr<ffi::Dictionary>("nested").Ret<ffi::Buffer<ffi::U8>>());
HANDLER(number_bytes, NumberBytes, ffi::Ffi::Bind().Attr<int64_t>("count").Ret<ffi::AnyBuffer>());
HANDLER(increment, IncrementInPlace, ffi::Ffi::Bind().Arg<F32>().Ret<F32>());
HANDLER(make_counter, MakeCounter, ffi::Ffi::BindInstantiate().Attr<int64_t>("start"));
HANDLER(prepare_counter, PrepareCounter, ffi::Ffi::BindPrepare().Ctx<ffi::State<Counter<0>>>());
HANDLER(initialize_counter, InitializeCounter,
        ffi::Ffi::BindInitialize().Ctx<ffi::Prepared<Counter<1>>>());
HANDLER(count, Count<0>,
        ffi::Ffi::Bind().Ctx<ffi::State<Counter<0>>>().Ret<ffi::Buffer<ffi::S64>>());
HANDLER(count_in_run, Count<2>,
        ffi::Ffi::Bind().Ctx<ffi::Initialized<Counter<2>>>().Ret<ffi::Buffer<ffi::S64>>());
HANDLER(square_later, SquareLater, ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<F32>().Ret<F32>());
HANDLER(describe_run, DescribeRun,
        ffi::Ffi::Bind().Ctx<ffi::RunId>().Ctx<ffi::DeviceOrdinal>().Ctx<ffi::ThreadPool>()
            .Ctx<ffi::ScratchAllocator>().Ret<ffi::Buffer<ffi::S64>>());
HANDLER(fail, Fail, ffi::Ffi::Bind().RemainingRets());
// clang-format on

#if XLA_FFI_API_MINOR >= 6
static ffi::Error DescribeOptions(ffi::Dictionary options, TextResult out) {
  std::ostringstream text;
  text << options.size();
  if (options.size()) {
    text << " " << *options.get<bool>("flag") << " " << *options.get<int64_t>("count") << " "
         << *options.get<float>("rate") << " " << *options.get<std::string_view>("name");
    auto numbers = options.get<ffi::Span<const int64_t>>("numbers");
    for (int64_t number : *numbers) text << " " << number;
  }
  return WriteText(text, out);
}
HANDLER(describe_options, DescribeOptions,
        ffi::Ffi::Bind().Ctx<ffi::CustomOptions>().Ret<ffi::Buffer<ffi::U8>>());

static ffi::Error DescribePlace(ffi::LogicalDeviceInfo info, ffi::ResultBuffer<ffi::S32> out) {
  int32_t facts[] = {info.replica_id, info.partition_id, info.replica_count, info.partition_count};
  std::memcpy(out->typed_data(), facts, sizeof facts);
  return ffi::Error::Success();
}
HANDLER(describe_place, DescribePlace,
        ffi::Ffi::Bind().Ctx<ffi::LogicalDeviceInfo>().Ret<ffi::Buffer<ffi::S32>>());
#endif

// What XLA's header for untyped functions makes of it.
struct XlaCustomCallStatus {
  std::optional<std::string> message;
};

extern "C" {

void untyped_add(float *out, const float *const *in) { *out = *in[0] + *in[1]; }

void untyped_pair(float *const *out, const float *const *in, XlaCustomCallStatus *status) {
  if (*in[0] < 0) status->message = "short";
  *out[0] = *in[0] + 1;
  *out[1] = *in[0] + 2;
}

void untyped_opaque(float *out, const void *, const char *opaque, size_t size,
                    XlaCustomCallStatus *status) {
  if (size > 3) status->message = "the opaque text is too long: " + std::string(opaque, size);
  else *out = std::stof(std::string(opaque, size));
}

int count_live_states() { return live_states; }

ffi::TypeId *counter_id() { return &Counter<0>::id; }
const ffi::TypeInfo *counter_info() {
  static constexpr ffi::TypeInfo info = ffi::MakeTypeInfo<Counter<0>>();
  return &info;
}

// For a client other than JAX. Returns the number of failures.
int register_with(const XLA_FFI_Api *api) {
  auto add = [api](const char *name, XLA_FFI_Handler_Bundle bundle) {
    return ffi::Ffi::RegisterStaticHandler(api, name, "Host", bundle);
  };
  XLA_FFI_Error *errors[] = {
      ffi::Ffi::RegisterTypeId(api, "test.scale", &Scale::id, ffi::MakeTypeInfo<Scale>()),
      ffi::Ffi::RegisterTypeId(api, "test.counter", counter_id(), counter_info()),
      ffi::Ffi::RegisterTypeId(api, "test.run", &Counter<1>::id, ffi::MakeTypeInfo<Counter<1>>()),
      ffi::Ffi::RegisterTypeId(api, "test.call", &Counter<2>::id, ffi::MakeTypeInfo<Counter<2>>()),
      add("count_in_run", {make_counter, prepare_counter, initialize_counter, count_in_run}),
      add("square_later", {nullptr, nullptr, nullptr, square_later}),
      add("describe_run", {nullptr, nullptr, nullptr, describe_run}),
      add("fail", {nullptr, nullptr, nullptr, fail}),
  };
  int failures = 0;
  for (XLA_FFI_Error *error : errors) failures += error != nullptr;
  return failures;
}

void *new_scale(float factor) { return new Scale{factor}; }
}
