// A self-checking bench for cloudsieve_core, in Verilog-2005. Run it from a case's folder, with
// that folder on the include path. It prints PASS, or FAIL and the first fault.
module bench;
  `include "sizes.vh"
  localparam BUSY = 1, COMMAND = 3, PATIENCE = 200000;

  reg [31:0] writes1[0:PASS1_WRITES-1], writes2[0:PASS2_WRITES-1];
  reg [63:0] pixels1[0:PASS1_PIXELS-1], pixels2[0:PASS2_PIXELS-1];
  reg [7:0] mask[0:PASS2_MASK], records[0:PASS2_RECORDS-1];
  reg [31:0] cells[0:PASS1_CELLS-1];
  // Outputs are in order only within a queue, so each queue has its own place and end.
  reg [31:0] cell_at[0:32], cell_start[0:32], record_at[0:8], record_start[0:8];

  reg clk = 0, rst = 1, reg_write = 0, second = 0, streaming = 0, taking = 0;
  reg [5:0] reg_address = 0;
  reg [31:0] reg_write_data = 0;
  reg [63:0] pixel = 0;
  reg [71:0] row = 0;
  reg pixel_valid = 0, row_valid = 0;
  wire [31:0] reg_read_data, word;
  wire [63:0] data;
  wire [7:0] keep;
  wire [2:0] dest;
  wire pixel_ready, row_ready, word_valid, valid, last;
  integer sent = 0, masked = 0, quiet = 0, seed = 1, n, i;

  cloudsieve_core core (
      .clk(clk), .rst(rst), .reg_address(reg_address), .reg_write(reg_write),
      .reg_write_data(reg_write_data), .reg_read_data(reg_read_data),
      .s_axis_pixels_tdata(pixel), .s_axis_pixels_tvalid(pixel_valid),
      .s_axis_pixels_tready(pixel_ready),
      .s_axis_mask_tdata(row), .s_axis_mask_tvalid(row_valid), .s_axis_mask_tready(row_ready),
      .m_axis_cells_tdata(word), .m_axis_cells_tvalid(word_valid), .m_axis_cells_tready(taking),
      .m_axis_records_tdata(data), .m_axis_records_tkeep(keep), .m_axis_records_tlast(last),
      .m_axis_records_tdest(dest), .m_axis_records_tvalid(valid), .m_axis_records_tready(taking));

  always #5 clk = !clk;

  task require(input holds, input [8*24:1] what, input integer index);
    if (holds !== 1) begin
      $display("FAIL: %0s %0d", what, index);
      $finish;
    end
  endtask

  always @(posedge clk) if (!rst) begin
    require(^{reg_read_data, pixel_ready, row_ready, word, word_valid, data, keep, last, dest, valid}
            !== 1'bx, "X on an output at time", $time);
    quiet = pixel_valid && pixel_ready || (word_valid || valid) && taking ? 0 : quiet + 1;
    require(quiet < PATIENCE, "hang after pixel", sent);
    taking <= ($random(seed) & 7) != 0;

    if (!pixel_valid || pixel_ready) begin
      pixel_valid <= 0;
      if (streaming && sent < (second ? PASS2_PIXELS : PASS1_PIXELS) && ($random(seed) & 7) != 0) begin
        {pixel_valid, pixel} <= {1'b1, second ? pixels2[sent] : pixels1[sent]};
        sent = sent + 1;
      end
    end
    if (!row_valid || row_ready) begin
      row_valid <= 0;
      if (streaming && second && masked < PASS2_MASK) begin
        for (i = 0; i < 9; i = i + 1) row[8*i+:8] <= mask[masked+i];
        row_valid <= 1;
        masked = masked + 9;
      end
    end

    if (word_valid && taking) begin
      require(cell_at[word[28:24]] < cell_start[word[28:24]+1] && word === cells[cell_at[word[28:24]]],
              "pass1_cells word", cell_at[word[28:24]]);
      cell_at[word[28:24]] = cell_at[word[28:24]] + 1;
    end
    for (i = 0; i < 8; i = i + 1) if (valid && taking && keep[i]) begin
      require(record_at[dest] < record_start[dest+1] && data[8*i+:8] === records[record_at[dest]],
              "pass2_records byte", record_at[dest]);
      record_at[dest] = record_at[dest] + 1;
    end
  end

  // Pass 2 has a command for each group of bands. The core takes only the beats that each needs.
  task run_pass(input integer writes);
    begin
      sent = 0;
      streaming = 1;
      for (n = 0; n < writes; n = n + 2) begin
        @(negedge clk) reg_write = 1;
        reg_address = second ? writes2[n] : writes1[n];
        reg_write_data = second ? writes2[n+1] : writes1[n+1];
        if (reg_address == COMMAND) begin
          @(negedge clk) reg_write = 0;
          reg_address = BUSY;
          @(negedge clk) while (reg_read_data !== 0) @(negedge clk);
        end
      end
      streaming = 0;
    end
  endtask

  initial begin
    $readmemh("pass1_writes.hex", writes1);
    $readmemh("pass2_writes.hex", writes2);
    $readmemh("pass1_pixels.hex", pixels1);
    $readmemh("pass2_pixels.hex", pixels2);
    if (PASS2_MASK) $readmemh("pass2_mask.hex", mask, 0, PASS2_MASK - 1);
    $readmemh("pass1_cells.hex", cells);
    $readmemh("pass2_records.hex", records);
    $readmemh("pass1_cells_starts.hex", cell_start);
    $readmemh("pass1_cells_starts.hex", cell_at);
    $readmemh("pass2_records_starts.hex", record_start);
    $readmemh("pass2_records_starts.hex", record_at);
    @(negedge clk) rst = 0;
    run_pass(PASS1_WRITES);
    for (n = 0; n < 32; n = n + 1)
      require(cell_at[n] === cell_start[n+1], "pass1_cells lacks word", cell_at[n]);
    second = 1;
    run_pass(PASS2_WRITES);
    for (n = 0; n < 8; n = n + 1)
      require(record_at[n] === record_start[n+1], "pass2_records lacks byte", record_at[n]);
    $display("PASS");
    $finish;
  end
endmodule
