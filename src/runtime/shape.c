#include "runtime/shape.h"

#include <stdio.h>

#include "base/memory.h"
#include "runtime/pool.h"

static rp_status check_permutation(size_t rank, const int64_t *order) {
  bool *seen = rp_calloc(rank, sizeof *seen);
  if (!seen) return rp_out_of_memory();
  size_t i = 0;
  for (; i < rank && (uint64_t)order[i] < rank && !seen[order[i]]; i++) seen[order[i]] = true;
  rp_free(seen);
  if (i == rank) return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT,
                  "a layout of rank %zu must name each dimension once, but entry %zu is %lld", rank,
                  i, (long long)order[i]);
}

rp_status rp_shape_make(rp_element element, size_t rank, const int64_t *dims,
                        const int64_t *minor_to_major, rp_shape *out) {
  if (rank && !dims) return rp_error(RP_INVALID_ARGUMENT, "the dimensions are a null pointer");
  rp_shape shape = {element, rank, dims, NULL, rp_element_bytes(element)};
  for (size_t i = 0; i < rank; i++) {
    if (dims[i] < 0)
      return rp_error(RP_INVALID_ARGUMENT, "dimension %zu is %lld", i, (long long)dims[i]);
    shape.size_bytes = rp_saturating_multiply(shape.size_bytes, dims[i]);
    if (minor_to_major && minor_to_major[i] != (int64_t)(rank - 1 - i))
      shape.minor_to_major = minor_to_major;
  }
  rp_status status = shape.minor_to_major ? check_permutation(rank, minor_to_major) : RP_OK;
  if (status) return status;
  if (shape.size_bytes == INT64_MAX)
    return rp_error(RP_RESOURCE_EXHAUSTED, "%s is larger than any memory",
                    rp_shape_describe(&shape).text);
  *out = shape;
  return RP_OK;
}

bool rp_shape_equal(const rp_shape *a, const rp_shape *b) {
  if (a->element != b->element || a->rank != b->rank) return false;
  for (size_t i = 0; i < a->rank; i++)
    if (a->dims[i] != b->dims[i] || rp_shape_minor(a, i) != rp_shape_minor(b, i)) return false;
  return true;
}

static void append_list(rp_shape_text *out, const char *brackets, const int64_t *items,
                        size_t count) {
  for (size_t i = 0; i <= count; i++) {
    size_t used = strlen(out->text), room = sizeof out->text - used;
    if (i < count)
      snprintf(out->text + used, room, "%c%lld", i ? ',' : brackets[0], (long long)items[i]);
    else snprintf(out->text + used, room, "%s", count ? brackets + 1 : brackets);
  }
}

rp_shape_text rp_shape_describe(const rp_shape *shape) {
  rp_shape_text out;
  snprintf(out.text, sizeof out.text, "%s", rp_elements[shape->element].name);
  append_list(&out, "[]", shape->dims, shape->rank);
  if (shape->minor_to_major) append_list(&out, "{}", shape->minor_to_major, shape->rank);
  return out;
}

void rp_shape_byte_strides(const rp_shape *shape, int64_t *strides) {
  int64_t stride = rp_element_bytes(shape->element);
  for (size_t i = 0; i < shape->rank; i++) {
    int64_t dimension = rp_shape_minor(shape, i);
    strides[dimension] = stride;
    stride = rp_saturating_multiply(stride, shape->dims[dimension]);
  }
}

// A size fits 63 bits, so no more dimensions than that are longer than 1.
enum { MAX_AXES = 64, TASK_ELEMENTS = 4096, COPIED_BYTES_PER_NS = 8 };

typedef struct {
  char *to;
  const char *from;
  int64_t element_bytes, count;
  int axes; // The most minor first.
  int64_t sizes[MAX_AXES], strides[MAX_AXES];
} copy;

static inline void gather(char *to, const char *from, int64_t stride, int64_t count, size_t bytes) {
  for (int64_t i = 0; i < count; i++) memcpy(to + (size_t)i * bytes, from + i * stride, bytes);
}

static void copy_run(char *to, const char *from, int64_t stride, int64_t count, int64_t bytes) {
  if (stride == bytes) memcpy(to, from, (size_t)(count * bytes));
  else if (bytes == 1) gather(to, from, stride, count, 1);
  else if (bytes == 2) gather(to, from, stride, count, 2);
  else if (bytes == 4) gather(to, from, stride, count, 4);
  else if (bytes == 8) gather(to, from, stride, count, 8);
  else gather(to, from, stride, count, 16);
}

static void copy_tasks(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const copy *c = closure;
  int64_t at = begin * TASK_ELEMENTS, stop = rp_min(end * TASK_ELEMENTS, c->count);
  int64_t index[MAX_AXES] = {0}, offset = 0, rest = at;
  for (int i = 0; i < c->axes; rest /= c->sizes[i++]) {
    index[i] = rest % c->sizes[i];
    offset += index[i] * c->strides[i];
  }
  while (at < stop) {
    int64_t count = rp_min(c->sizes[0] - index[0], stop - at);
    copy_run(c->to + at * c->element_bytes, c->from + offset, c->strides[0], count,
             c->element_bytes);
    at += count;
    offset -= index[0] * c->strides[0];
    index[0] = 0;
    for (int i = 1; i < c->axes; i++) {
      offset += c->strides[i];
      if (++index[i] < c->sizes[i]) break;
      offset -= c->sizes[i] * c->strides[i];
      index[i] = 0;
    }
  }
}

void rp_copy_to_dense(const rp_shape *shape, void *to, const void *from,
                      const int64_t *from_byte_strides, int threads) {
  if (shape->size_bytes == 0) return;
  copy c = {to, from, rp_element_bytes(shape->element), .axes = 1};
  c.count = shape->size_bytes / c.element_bytes;
  c.sizes[0] = from_byte_strides ? 1 : c.count;
  c.strides[0] = c.element_bytes;
  for (size_t i = 0; from_byte_strides && i < shape->rank; i++) {
    int64_t dimension = rp_shape_minor(shape, i);
    int64_t size = shape->dims[dimension], stride = from_byte_strides[dimension];
    if (size == 1) continue;
    int last = c.axes - 1;
    if (stride == c.sizes[last] * c.strides[last]) {
      c.sizes[last] *= size;
      continue;
    }
    if (c.sizes[last] > 1) last = c.axes++;
    c.sizes[last] = size;
    c.strides[last] = stride;
  }
  int64_t cost_ns =
      c.strides[0] == c.element_bytes ? shape->size_bytes / COPIED_BYTES_PER_NS : c.count;
  rp_pool_user user = {.threads = threads};
  rp_pool_run(&user,
              &(rp_pool_kernel){copy_tasks, &c, rp_ceil_div(c.count, TASK_ELEMENTS), cost_ns});
  rp_pool_leave(&user);
}
